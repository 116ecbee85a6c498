"""The encrypted copy of home's log that a site file carries, from which a restored home recovers.

Each page of rows is compressed, padded and encrypted with AES-256-GCM. The key is derived from the seed and the salt.
"""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from compression import zstd
from itertools import compress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic_core import from_json, to_json

from tsna_sdk.domain.registry import EVENT_TYPES
from tsna_sdk.model.events import DerivedEvent
from tsna_sdk.model.results import Secret
from tsna_sdk.model.sites import SiteOpened
from tsna_sdk.store.codec import Head, StoredEvent
from tsna_sdk.store.protocol import Transaction

_BOOKMARK_KIND = "home_log"
_ROWS_PER_PAGE = 2_000
_NONCE_BYTES = 12
# JSON escapes these control characters, and no name can contain them.
_ROW_SEPARATOR = "\x1e"
_COLUMN_SEPARATOR = b"\x1d"
_CAPACITY_STEP_BYTES = 8_192
_RESULT_BYTES_PER_ARM = 1_024
_RESULT_TYPES = {name.encode() for name, kind in EVENT_TYPES.items() if issubclass(kind.event_class, DerivedEvent)}
# The text that depends on the arms. Patterns that start with a rare literal are much faster than one alternation.
_ARM_FIELDS = (
    re.compile(rb'arm":"[^"\\]*(?:\\.[^"\\]*)*","stage":"\w+"(?:,"probability":[^,}]*)?'),
    re.compile(rb'_probability":[^,}]*'),
    re.compile(rb'hares":\[[^]]*'),
)


class DecryptionError(Exception):
    """A site file's copy of home's log is absent, was altered, or was encrypted with another seed."""


def write_home_log(home: Transaction, site_file: Transaction, opened: SiteOpened, arm_count: int) -> None:
    """Store every row of `home` in `site_file`, encrypted and bound to the issue `opened`."""
    secret = home.get_secret()
    assert secret
    cipher = _create_cipher(secret)
    for index, after in enumerate(range(0, home.last_sequence, _ROWS_PER_PAGE)):
        plaintext = _build_page(home, after, min(after + _ROWS_PER_PAGE, home.last_sequence), arm_count)
        nonce = os.urandom(_NONCE_BYTES)
        is_last = after + _ROWS_PER_PAGE >= home.last_sequence
        ciphertext = cipher.encrypt(nonce, plaintext, _build_associated_data(opened, index, is_last))
        site_file.set_bookmark(_BOOKMARK_KIND, f"{index:06}", b64encode(nonce + ciphertext).decode())


def read_home_log(site_file: Transaction, opened: SiteOpened, secret: Secret) -> Iterator[StoredEvent]:
    """Yield the rows that `write_home_log` stored. Raise DecryptionError unless all of them are authentic."""
    cipher, pages = _create_cipher(secret), site_file.get_bookmarks(_BOOKMARK_KIND).values()
    if not pages:
        raise DecryptionError
    head = Head()
    for index, page in enumerate(pages):
        associated_data = _build_associated_data(opened, index, is_last=index == len(pages) - 1)
        try:
            data = b64decode(page)
            plaintext = cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], associated_data)
        except (InvalidTag, ValueError, TypeError) as error:
            raise DecryptionError from error
        for row in _parse_page(plaintext, head):
            head = Head(row.sequence, row.hash)
            yield row


def _create_cipher(secret: Secret) -> AESGCM:
    derivation = HKDF(SHA256(), length=32, salt=secret.salt.encode(), info=b"tsna home log")
    return AESGCM(derivation.derive(secret.seed.encode()))


def _build_associated_data(opened: SiteOpened, page_index: int, is_last: bool) -> bytes:
    """Return the data that prevents pages from being reordered, truncated or moved to another file."""
    return f"{opened.id}:{page_index}:{is_last:d}".encode()


def _build_page(home: Transaction, after: int, through: int, arm_count: int) -> bytes:
    """Return the columns of a range of rows, compressed and padded.

    In place of `hash`, it has only the last hash and any that cannot be computed again.
    """
    columns = [column.encode() for column in home.read_event_columns(after, through, _ROW_SEPARATOR)]
    rows = home.read_events(after, through - after) if b"is_erased" in columns[-1] else []
    hashes = {row.sequence: row.hash.hex() for row in rows if row.is_erased and not row.commitment}
    columns.append(to_json(hashes | {through: home.get_head_at(through).hash.hex()}))
    return zstd.compress(_COLUMN_SEPARATOR.join(columns), level=1).ljust(_compute_capacity(columns, arm_count), b"\0")


def _compute_capacity(columns: Sequence[bytes], arm_count: int) -> int:
    """Return a page's padded length, which no arm affects.

    It is the uncompressed length without the arms and the probabilities, and with a fixed allowance for each result.
    Compression saves more on the names of the fields than those and the sequence numbers, times and types take.
    """
    _, _, operators, types, subjects, data, hashes = columns
    separator, result_count = _ROW_SEPARATOR.encode(), 0
    if any(result_type in types for result_type in _RESULT_TYPES):
        is_other = [event_type not in _RESULT_TYPES for event_type in types.split(separator)]
        data, result_count = separator.join(compress(data.split(separator), is_other)), is_other.count(False)
    arm_length = sum(sum(map(len, pattern.findall(data))) for pattern in _ARM_FIELDS)
    length = len(operators) + len(subjects) + len(data) - arm_length + len(hashes)
    length += _RESULT_BYTES_PER_ARM * arm_count * result_count
    return (length // _CAPACITY_STEP_BYTES + 2) * _CAPACITY_STEP_BYTES


def _parse_page(plaintext: bytes, previous: Head) -> list[StoredEvent]:
    """Return the rows of a decrypted page that follows `previous`. Raise DecryptionError if its last hash differs."""
    # The decompressor stops at the end of the frame, where the padding begins.
    *texts, hashes_json = zstd.ZstdDecompressor().decompress(plaintext).split(_COLUMN_SEPARATOR)
    hashes = {int(sequence): bytes.fromhex(digest) for sequence, digest in from_json(hashes_json).items()}
    sequences, *columns = (text.decode().split(_ROW_SEPARATOR) for text in texts)
    rows, last_hash = [], previous.hash
    for sequence, time, operator, event_type, subject, data in sorted(zip(map(int, sequences), *columns, strict=True)):
        row = StoredEvent(sequence, time, operator, event_type, subject or None, data, b"")
        row = row._replace(hash=hashes.get(sequence) or row.compute_hash(last_hash))
        if sequence in hashes and not row.follows(Head(sequence - 1, last_hash)):
            raise DecryptionError
        rows.append(row)
        last_hash = row.hash
    return rows
