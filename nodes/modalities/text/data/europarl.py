"""Fetching Europarl v7 (Koehn, 2005), the paper's corpus."""

import logging
import shutil
import tarfile
from pathlib import Path

from .....shared.cache import create_staging_directory
from .....shared.errors import InputError

ARCHIVE = "fr-en.tgz"
URL = f"https://www.statmt.org/europarl/v7/{ARCHIVE}"
SHA256 = "80f5d52113e23bfe51f890569ed69d2a1348127bca0894d07d1d23e0d0fac1e9"
MEMBER = "europarl-v7.fr-en.en"


def fetch_english_text(cache: Path) -> Path:
    """Return the English side, downloaded and unpacked once."""
    text = cache / f"europarl-{SHA256[:16]}.txt"
    if not text.exists():
        with create_staging_directory(cache) as scratch:
            _unpack_archive(_download_archive(Path(scratch)), Path(scratch, MEMBER))
            Path(scratch, MEMBER).replace(text)
    return text


def _download_archive(directory: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(pooch.retrieve(URL, f"sha256:{SHA256}", ARCHIVE, directory, progressbar=True))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise InputError(
            f"cannot download Europarl ({cause}). Fetch {URL} some other way, "
            f"and give it with --set corpus.source=PATH/{ARCHIVE}"
        ) from None


def _unpack_archive(archive: Path, target: Path) -> None:
    try:
        with tarfile.open(archive) as members, target.open("wb") as stream:
            member = members.extractfile(MEMBER)
            assert member is not None
            shutil.copyfileobj(member, stream)
    except (tarfile.TarError, EOFError, KeyError) as error:
        raise InputError(f"cannot read {MEMBER} from {archive}: {error}") from None
