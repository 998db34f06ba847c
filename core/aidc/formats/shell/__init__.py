"""The words that a bash script would give its commands, worked out without running anything.

No program is started and no file is opened. What only they could tell stays in the words as
``${NAME}`` or ``$(...)``: see `aidc.unresolved`.
"""

from aidc.formats.shell.script import Command, Script, follow
from aidc.formats.shell.state import Budget, Guess, TooComplex

__all__ = ["Budget", "Command", "Guess", "Script", "TooComplex", "follow"]
