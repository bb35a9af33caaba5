"""Seeded fuzzing of the parsers. A target raises nothing unless it has found a fault."""

from . import bytes_in, files_in, text_in

TARGETS = {
    "frames": bytes_in.frames,
    "messages": bytes_in.messages,
    "batches": bytes_in.batches,
    "message_sets": bytes_in.message_sets,
    "segments": files_in.segments,
    "journal": files_in.journal,
    "sasl": text_in.sasl,
    "jaas": text_in.jaas_text,
    "settings": text_in.settings,
}
