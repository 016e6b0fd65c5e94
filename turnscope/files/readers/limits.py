"""File size limits, and the checks that enforce them before a file is decompressed."""

from io import BytesIO
from zipfile import ZipFile

from turnscope.errors import UserError

MAX_FILE_BYTES = 100_000_000
MAX_DECOMPRESSED_BYTES = 300_000_000
MAX_ROWS = 200_000
MAX_CELLS = 5_000_000
MAX_PAGES = 5_000
MAX_DEPTH = 100

PASSWORD_PROTECTED_MESSAGE = "It is password-protected. Save a copy without a password."

# Office uses the OLE container for password-protected files, and for all formats before 2007.
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise UserError(f"It has over {limit:,} {unit}, which is the limit. Split it into smaller files.")


def open_archive(data: bytes) -> ZipFile:
    """Open an Office file. ZipFile never decompresses more than a member declares, so that size is a bound."""
    if data.startswith(OLE_SIGNATURE):
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        raise UserError(
            PASSWORD_PROTECTED_MESSAGE
            if is_encrypted
            else "It is in the legacy binary Office format. Save it as .docx or .xlsx."
        )
    archive = ZipFile(BytesIO(data))
    check_limit(
        sum(member.file_size for member in archive.infolist()), MAX_DECOMPRESSED_BYTES, "bytes when decompressed"
    )
    return archive
