"""How often the worker and its steps look at things, and how long they wait. All values are in seconds."""

# A step that can yield has this long to finish an update and write a checkpoint once it is told to stop.
CHECKPOINT_GRACE_SECONDS = 120.0
# Any other step has no unsaved work that is worth waiting for.
SHORT_GRACE_SECONDS = 3.0
# A step yields only to one that has waited this long, since an idle worker would have taken that one by then.
SECONDS_BEFORE_YIELDING = 3.0

# How often a step tells its worker that it is advancing.
SECONDS_BETWEEN_PULSES = 0.5
# A hung step has this long to log its traceback and exit by itself, before the worker kills it.
SECONDS_FOR_TRACEBACK = 2.0
# How often a step writes its records, and how often it tries again when the database is down.
SECONDS_BETWEEN_WRITES = 0.5

# How often a worker looks at the queue, a scheduler looks at the schedules, and a worker records that it is alive.
SECONDS_BETWEEN_CHECKS = 0.5
SECONDS_BETWEEN_TICKS = 1.0
SECONDS_BETWEEN_ANNOUNCEMENTS = 5.0
# A free worker waits this long for Celery to deliver a step, and then runs the step without a message.
SECONDS_FOR_A_MESSAGE = 1.2
# A worker that was told to exit when idle does so after this long.
IDLE_SECONDS_BEFORE_EXIT = 3.0
