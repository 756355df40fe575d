"""The HTML that the command line writes and the server shows."""

from skcl._pages._rendering import MOST_ITEMS, as_jpeg, jpeg_of, render
