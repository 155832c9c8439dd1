"""Sets Python's cycle collector for a process that has finished starting."""

import gc

# With the usual 700, the objects of open calls are walked again and again, though counting frees nearly all of them.
OBJECTS_BETWEEN_COLLECTIONS = 20_000


def collect_less_often() -> None:
    gc.freeze()  # what start-up built lives for good
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
