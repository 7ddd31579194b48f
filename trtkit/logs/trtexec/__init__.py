"""trtexec command lines: reading one, and rewriting it for another TensorRT. Nothing here runs a command."""

from trtkit.logs.trtexec.command import is_command
from trtkit.logs.trtexec.migration import rewrite
from trtkit.releases.trtexec_flags import version_in

__all__ = ["is_command", "rewrite", "version_in"]
