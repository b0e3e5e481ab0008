"""Fetching pretrained weights."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from unite_sdk.errors import UniteError


@contextmanager
def fetching(name: str, offline_remedy: str) -> Iterator[None]:
    """Turn the hub's and the libraries' many kinds of failure, and their logging, into one message."""
    logging.disable(logging.WARNING)
    try:
        yield
    except Exception as error:
        raise UniteError(
            f"Cannot load the weights {name}: {str(error).strip().splitlines()[0]}\n"
            f"The first run downloads them from huggingface.co. {offline_remedy}"
        ) from None
    finally:
        logging.disable(logging.NOTSET)
