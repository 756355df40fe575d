"""The release, where every package can import it."""

VERSION = "0.1.0"
