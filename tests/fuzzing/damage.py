"""Turns good input into nearly good input."""

_EDGES = (b"\0", b"\xff", b"\x80", b"\x7f\xff\xff\xff", b"\xff\xff\xff\xff", b"\x80" * 11, b"\x01")
_MARKS = (*"\"'\\;={}[],:/*\0\x01\n -.é", "/*", "//", "9" * 40, "=2C", "://", "²", "\x1f", "\u2028")


def damaged(data, random, insertions=_EDGES):
    data = bytearray(data)
    for _ in range(random.choice((1, 1, 1, 2, 5))):
        at, piece = random.randint(0, len(data)), random.choice(insertions)
        match random.randrange(6):
            case 0:
                data[at : at + 1] = random.randbytes(1)
            case 1 | 2:
                data[at : at + len(piece)] = piece
            case 3:
                data[at:at] = piece
            case 4:
                del data[at : at + random.choice((1, 4, len(data)))]
            case 5:
                data[at:at] = data[random.randint(0, at) : at]
    return bytes(data)


def garbled(text, random):
    marks = [mark.encode() for mark in _MARKS]
    return damaged(text.encode(), random, marks).decode(errors="replace")
