"""One local, searchable vault over your AI conversations."""

from typing import TYPE_CHECKING

from chatvault.errors import VaultError

if TYPE_CHECKING:
    from chatvault.vault import Vault

__version__ = "0.1.0"
__all__ = ["Vault", "VaultError", "__version__"]


def __getattr__(name: str) -> object:
    # Vault brings in numpy, which the MCP handshake and `--help` must not wait for.
    if name == "Vault":
        from chatvault.vault import Vault

        return Vault
    raise AttributeError(f"module 'chatvault' has no attribute {name!r}")
