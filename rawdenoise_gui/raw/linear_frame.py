"""Converting a frame's levels, margins, opcodes and gain maps for its demosaiced pixels."""

import struct
from dataclasses import replace

import numpy as np

from rawdenoise_gui.raw import opcodes
from rawdenoise_gui.raw.frame import Frame
from rawdenoise_gui.raw.sensor import NO_MOSAIC
from rawdenoise_gui.raw.tags import Tag
from rawdenoise_gui.raw.tiff import FieldType, make_field

_AREA_OPCODES = range(7, 14)  # MapTable to ScalePerColumn, whose parameters start with an area
_AREA = struct.Struct(">16s4I")  # the rectangle, the first plane, the plane count, and the row and column pitch
_MOSAIC_TAGS = (50733, 50737, 50738, 50780)  # BayerGreenSplit, ChromaBlurRadius, AntiAliasStrength, BestQualityScale


def create_linear_frame(frame: Frame, dtype: type[np.generic]) -> Frame:
    """Return `frame` with uninitialised pixels of every colour, black at 0 and no margins.

    darktable 4.2 and RawTherapee 5.9 misread any other black level of a demosaiced file, which turns shadows magenta,
    and RawTherapee crashes on its top or left margin.
    The caller must apply the gain maps of `frame` that the result no longer has: those that act on the mosaic.
    Neither editor applies a gain map to a demosaiced file.
    """
    colour_count, passthrough, warnings = len(frame.colours), frame.passthrough, frame.warnings
    tags = {tag: field for tag, field in passthrough.raw_tags.items() if tag not in _MOSAIC_TAGS}
    if opcode_list := tags.pop(Tag.OpcodeList2, None):
        remaining = [opcode for opcode in opcodes.parse_opcodes(opcode_list.data) if opcode.code != opcodes.GAIN_MAP]
        if converted := [*filter(None, (_convert_opcode(opcode, colour_count) for opcode in remaining))]:
            tags[Tag.OpcodeList2] = make_field(FieldType.UNDEFINED, opcodes.pack_opcodes(converted))
        if len(converted) < len(remaining):
            warnings += ("corrections of single sites of the mosaic (OpcodeList2) were left out",)
    return replace(
        frame,
        pixels=np.empty((*frame.pixels.shape[:2], colour_count), dtype),
        pattern=NO_MOSAIC,
        black=np.zeros((1, 1, colour_count), np.float32),
        white=frame.white if passthrough.float_scale else 65535.0,
        gain_maps=tuple(gain_map for gain_map in frame.gain_maps if gain_map.is_after_demosaicing),
        warnings=warnings,
        passthrough=replace(passthrough, raw_tags=tags, margins=None, preview_tags={}),
    )


def _convert_opcode(opcode: opcodes.Opcode, colour_count: int) -> opcodes.Opcode | None:
    """Extend an opcode from the mosaic's one plane to all colours. Return None if it selects sites of the mosaic."""
    if opcode.code in (opcodes.FIX_BAD_PIXELS_CONSTANT, opcodes.FIX_BAD_PIXELS_LIST):
        return None
    if opcode.code not in _AREA_OPCODES or len(opcode.parameters) < _AREA.size:
        return opcode
    rectangle, _, _, *pitch = _AREA.unpack_from(opcode.parameters)
    parameters = _AREA.pack(rectangle, 0, colour_count, *pitch) + opcode.parameters[_AREA.size :]
    return opcode._replace(parameters=parameters) if pitch == [1, 1] else None
