"""One API."""

from .shapes import DIALECT as DIALECT
