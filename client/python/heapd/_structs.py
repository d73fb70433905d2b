"""The structs of heapd.h, under the same names. A test checks each layout against the header."""

from ctypes import (
    CFUNCTYPE, POINTER, Structure, c_bool, c_char, c_char_p, c_size_t, c_uint8, c_uint16, c_uint32,
    c_uint64, c_void_p, py_object,
)
from typing import Any, Callable, TypeVar

from .records import Identity, SpaceInfo

Record = TypeVar("Record")

Name = c_char * 64
GivesUp = CFUNCTYPE(c_bool, py_object)
WrittenHook = CFUNCTYPE(None, c_void_p, c_uint32, c_uint64)
SaveHook = CFUNCTYPE(c_size_t, c_void_p, c_void_p, c_size_t)
RestoreHook = CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)
CheckHook = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t)


def fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


def to_record(record: Callable[..., Record], struct: Structure, **others: object) -> Record:
    """Fills a named tuple with the struct's fields of the same names."""
    names = getattr(record, "_fields")
    values = [others[name] if name in others else getattr(struct, name) for name in names]
    return record(*[v.decode(errors="replace") if isinstance(v, bytes) else v for v in values])


class heapd_client_options(Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"), (c_char_p, "label"), (c_uint64, "quota"),
        (GivesUp, "gives_up"), (py_object, "context"))


class heapd_heap_options(Structure):
    _fields_ = fields((c_size_t, "struct_size"), (c_uint64, "reserve"), (c_uint32, "mode padding"))


class heapd_properties(Structure):
    _fields_ = fields((c_void_p, "base"), (c_uint64, "reserved"), (c_uint32, "flags instance"))


class heapd_block(Structure):
    _fields_ = fields(
        (c_uint64, "ref offset size requested"), (c_void_p, "start"),
        (c_uint32, "owner permissions"), (Name, "name"))


class heapd_status(Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"), (c_char_p, "socket_path"), (Name, "version"),
        (c_uint32, "protocol daemon_pid client_id"), (c_bool, "keeps_state leases_off"),
        (c_uint64, "uptime_ms cpu_us requests refusals quota max_quota charged user_cap"),
        (c_uint64, "user_charged total_cap max_connections max_heaps max_spaces max_names"),
        (c_uint64, "max_holds max_reserved max_frame max_batch max_transfer max_pipeline decay_ms"))


class heapd_snapshot_block(Structure):
    _fields_ = fields(
        (c_uint64, "offset size ref"), (c_uint32, "requested owner alloc_id"),
        (c_uint16, "holders"), (c_uint8, "state flags"))


class heapd_snapshot_summary(Structure):
    _fields_ = fields(
        (c_uint64, "reserved committed resident metadata_size alignment header_size guard_size"),
        (c_uint64, "min_block live_blocks live_bytes requested_bytes total_allocs total_frees"),
        (c_uint64, "block_count"), (c_uint32 * 4 * 51, "buckets"))


class heapd_name_info(Structure):
    _fields_ = fields((Name, "name"), (c_uint64, "ref"))


class heapd_queue_options(Structure):
    _fields_ = fields((c_size_t, "struct_size"), (c_uint32, "capacity when_full"))


class heapd_subscriber_info(Structure):
    _fields_ = fields(
        (Name, "name"), (c_uint32, "id client pid"), (c_bool, "is_present"),
        (c_uint64, "behind dropped"))


class heapd_queue_info(Structure):
    _fields_ = fields(
        (Name, "heap name"), (c_uint32, "uid capacity when_full"), (c_uint64, "sent depth dropped"),
        (POINTER(heapd_subscriber_info), "subscribers"), (c_size_t, "subscriber_count"))


class heapd_identity(Structure):
    _fields_ = fields(
        (c_char * 24, "system"), (c_char * 64, "emulator"), (c_char * 80, "content"),
        (c_char * 24, "cpu"), (c_uint32, "byte_order"))


class heapd_bank(Structure):
    _fields_ = fields((c_uint32, "handle"), (c_uint64, "size"), (c_void_p, "host"))


class heapd_bank_info(Structure):
    _fields_ = fields(
        (c_char * 24, "name"), (c_uint32, "handle flags"), (c_uint64, "size offset"),
        (c_void_p, "host"))


class heapd_edit(Structure):
    _fields_ = fields(
        (c_uint32, "kind address"), (c_uint64, "size"), (c_uint32, "permissions bank"),
        (c_uint64, "bank_offset"), (c_char_p, "label"))


def identity_at(address: int) -> Identity:
    identity = heapd_identity.from_address(address)
    return to_record(Identity, identity, big_endian=bool(identity.byte_order))


def space_info_of(info: Structure) -> SpaceInfo:
    """While the handle or the list that it came from lasts."""
    return to_record(SpaceInfo, info, identity=identity_at(info.identity))


class heapd_space_options(Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"), (c_uint32, "profile flags"), (c_uint64, "budget"),
        (c_char_p, "heap"), (c_uint32, "mode"), (c_uint32 * 2, "text rodata data"),
        (c_uint32, "bss_size stack_size padding"), (c_void_p, "identity"))


class heapd_space_info(Structure):
    _fields_ = fields(
        (Name, "name heap_name"), (c_uint32, "uid heap owner owner_pid profile"),
        (c_bool, "paused"),
        (c_uint64, "limit used requests failures generation exec_generation frame restores"),
        (c_uint32, "last_operation last_address last_result"), (c_bool, "idle"),
        (c_uint64, "loads resets"), (c_void_p, "identity"), (c_uint32 * 2, "reserved"))


class heapd_mapping(Structure):
    _fields_ = fields(
        (c_uint32, "address permissions state"), (c_uint64, "size offset"), (c_void_p, "host"),
        (c_char * 24, "label"))


class heapd_answer(Structure):
    _fields_ = fields((c_uint32, "result value"), (c_bool, "unsupported"))


class heapd_region(Structure):
    _fields_ = fields((c_uint32, "result base size permissions state flags"))


class heapd_hooks(Structure):
    _fields_ = fields(
        (c_size_t, "struct_size"), (c_void_p, "context unmapped mapped"), (WrittenHook, "written"),
        (c_void_p, "registers"), (SaveHook, "save"), (RestoreHook, "restore"),
        (CheckHook, "check_restore"), (c_void_p, "check_write"))


class heapd_access(Structure):
    _fields_ = fields((c_uint32, "kind address size"), (c_void_p, "data"))


class heapd_checkpoint_info(Structure):
    _fields_ = fields(
        (c_uint32, "profile"), (c_uint64, "budget frame bytes stored"), (c_void_p, "blob"),
        (c_size_t, "blob_size"))
