"""Protobuf. The `protobuf` package checks descriptors and reads messages, but has no compiler.

A file is a FileDescriptorProto at two stages. Its *source* is as it was written: type names may be
relative, and each option is an UninterpretedOption whose `aggregate_value` is the text of its
value. Its *descriptor* is as protoc would make it.

    text --parser--> source --linking, options--> descriptor
    text <--printing-- source <--options-- descriptor
"""
