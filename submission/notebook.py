# %% [markdown]
# # BirdCLEF submission
#
# Made by birdclef-kit. Attach the competition and the dataset that was built with this notebook; it needs no
# internet. The plan comes first, then the runtime, one module to a cell. The last cell runs it.

# %%
import time

STARTED = time.monotonic()  # the time limit counts from here

# %% plan
PLAN: dict[str, object] = {}  # the builder writes the real one here

# %% runtime
from kit.runtime.job import write_submission  # noqa: E402 (the builder copies the modules here)

# %%
write_submission(PLAN, STARTED)
