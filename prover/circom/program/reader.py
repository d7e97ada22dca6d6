"""Reading the integers of varying length that both WebAssembly and protobuf are made of."""

_MOST_BITS = 70


class Reader:
    """It raises IndexError past the end."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def number(self, signed: bool = False) -> int:
        """LEB128, which protobuf calls a varint."""
        value = shift = 0
        while shift < _MOST_BITS:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 127) << shift
            shift += 7
            if byte < 128:
                return value - (1 << shift) if signed and byte & 64 else value
        raise IndexError

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.data):
            raise IndexError
        return self.data[self.at - size : self.at]

    def sized(self) -> bytes:
        return self.take(self.number())

    def each(self) -> range:
        return range(self.number())
