"""An emulator for secure semantic communication.

The subpackages are links to the repository's top-level folders. They install under one name
because `launch` alone is ROS 2's, and many users have a `channel.py`.
"""
