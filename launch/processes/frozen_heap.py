"""The last module that the fork server imports.

A garbage collection writes to every object, so each node would otherwise copy the server's pages.
"""

import gc

gc.freeze()
