"""The PDUs that open an association (PS3.8 9.3.2 to 9.3.4), as real devices write them and pynetdicom refuses them.

Programs in C send whole buffers: a title or UID ends at its first NUL, and anything may follow that.
"""

import struct
from functools import cache, lru_cache

from pynetdicom.association import Association
from pynetdicom.pdu import A_ASSOCIATE_RQ

REQUEST, _ACCEPTANCE, _REJECTION = 1, 2, 3
_PDU, _ITEM, _UID_LENGTH = struct.Struct(">BxI"), struct.Struct(">BxH"), struct.Struct(">H")
_CALLED, _CALLING, _FIRST_ITEM, _TITLE_BYTES = 10, 26, 74, 16
_UIDS = {0x10, 0x30, 0x40, 0x52}  # application context, abstract syntax, transfer syntax, implementation class
_NESTING = {0x20: 4, 0x21: 4, 0x50: 0}  # presentation contexts and user information: the bytes before their items
_ROLE_SELECTION = 0x54
_UNUSED = {0x55, 0x56, 0x57}  # the implementation's name, and extended negotiation
_DEFINED_REASONS = {(1, 1), (1, 2), (1, 3), (1, 7), (2, 1), (2, 2), (3, 1), (3, 2)}  # by source
_RESULT, _PERMANENT, _TRANSIENT, _NO_REASON_GIVEN = 7, 1, 2, (1, 1)


def conformant(pdu: bytes) -> bytes:
    """Other PDUs stay as they are. One that is cut short raises ValueError or struct.error."""
    if pdu[0] == _REJECTION:
        result, source, reason = pdu[_RESULT:]
        cause = (source, reason) if (source, reason) in _DEFINED_REASONS else _NO_REASON_GIVEN
        return pdu[:_RESULT] + bytes([_TRANSIENT if result == _TRANSIENT else _PERMANENT, *cause])
    if pdu[0] not in (REQUEST, _ACCEPTANCE):
        return pdu
    titles = (_text(pdu[start : start + _TITLE_BYTES]).ljust(_TITLE_BYTES) for start in (_CALLED, _CALLING))
    content = pdu[_PDU.size : _CALLED] + b"".join(titles).ljust(_FIRST_ITEM - _CALLED, b"\0")
    content += _items(pdu[_FIRST_ITEM:], _NESTING)
    return _PDU.pack(pdu[0], len(content)) + content


@lru_cache(maxsize=16)
def decoded_request(pdu: bytes) -> A_ASSOCIATE_RQ:
    """A device sends the same one each time, and checking its hundreds of UIDs takes as long as ten images do."""
    request = A_ASSOCIATE_RQ()
    request.decode(conformant(pdu))
    request.to_primitive = cache(request.to_primitive)  # type: ignore[method-assign]  # which negotiation only reads
    return request


def accept_padding(association: Association) -> None:
    """For one that we request, before the peer has answered."""
    decode = association.dul._decode_pdu
    association.dul._decode_pdu = lambda bytestream: decode(bytearray(conformant(bytes(bytestream))))  # type: ignore[method-assign]


def _text(value: bytes) -> bytes:
    return value.partition(b"\0")[0].strip(b" ")


def _items(encoded: bytes, nesting: dict[int, int]) -> bytes:
    items, offset = [], 0
    while offset < len(encoded):
        kind, length = _ITEM.unpack_from(encoded, offset)
        offset += _ITEM.size + length
        if offset > len(encoded):
            raise ValueError("an item is cut short")
        value = encoded[offset - length : offset]
        if kind in _UIDS:
            value = _text(value)
        elif kind in nesting:
            value = value[: nesting[kind]] + _items(value[nesting[kind] :], {})
        elif kind == _ROLE_SELECTION:
            sop_class, roles = _text(value[_UID_LENGTH.size : -2]), value[-2:]
            value = _UID_LENGTH.pack(len(sop_class)) + sop_class + roles
        if kind not in _UNUSED:
            items.append(_ITEM.pack(kind, len(value)) + value)
    return b"".join(items)
