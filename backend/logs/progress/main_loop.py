"""Which of two loops is the main one."""

from svigil.backend.logs.progress.loop import Loop
from svigil.backend.logs.progress.tick import Purpose


def takes_over(loop: Loop, main: Loop, lead: int) -> bool:
    """Whether a loop that has just moved, `lead` times in a row, replaces the main one."""
    if loop.purpose > main.purpose:
        return _may_rise(loop, main)
    if loop.purpose < main.purpose:
        return _succeeds(loop, main, lead)
    return _beats_its_equal(loop, main, lead)


def _may_rise(loop: Loop, main: Loop) -> bool:
    if main.purpose is Purpose.EPOCHS and loop.purpose is Purpose.PLAIN:
        return bool(loop.tick.total and loop.moves)
    if loop.purpose is Purpose.TRAINING and main.tick.total and not loop.tick.total:
        return loop.moves > 0 and not _same_count(loop, main)
    return True


def _succeeds(loop: Loop, main: Loop, lead: int) -> bool:
    """A loop of a lower purpose takes over if the main one never moved, or has finished its only pass."""
    if loop.purpose is Purpose.PLAIN and main.purpose is Purpose.TRAINING and _same_count(main, loop):
        return True
    if lead < 3 or loop.purpose <= Purpose.EVALUATION or main.purpose > Purpose.TRAINING:
        return False
    over = main.ends_lap and not main.laps and main.tick.epoch is None
    if loop.purpose is Purpose.EPOCHS and loop.tick.total and not main.tick.total and main.tick.epoch is None:
        return True  # an open-ended bar that came before the epochs, and has not moved in three of them
    return not main.moves or (over and (loop.purpose is Purpose.EPOCHS or loop.span > main.span / 2))


def _beats_its_equal(loop: Loop, main: Loop, lead: int) -> bool:
    over = main.ends_lap and not main.laps
    if main.moves and main.tick.total and not loop.tick.total and not main.ends_lap:
        return False
    if loop.purpose is Purpose.PLAIN and loop.duration is not None and main.duration is not None:
        # Of two bars with nothing else to go by, a validation bar and an inner loop are the shorter.
        if over:
            return loop.duration > main.duration / 5 or loop.span > 60
        return loop.duration > main.duration and (lead > 1 or (loop.moves > 0 and not loop.laps))
    return over or lead > 2 or not main.moves or bool(loop.tick.total and not main.tick.total)


def _same_count(bare: Loop, full: Loop) -> bool:
    """Whether one loop is the other's counter, printed without its total."""
    total = full.tick.total
    return bool(total and not bare.tick.total and abs(bare.tick.done - full.tick.done) <= 0.02 * total + 1)
