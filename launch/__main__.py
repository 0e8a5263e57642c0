"""The entry point of `python -m deepssc.launch`."""

from .cli import main

if __name__ == "__main__":
    main()
