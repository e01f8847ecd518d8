from svigil.backend.model.progress import TrackedRun
from svigil.backend.model.reading import Reading
from svigil.backend.watch.checkin import check_in, positions
from svigil.backend.watch.report import Exit, WatchReport, as_text
from tests.watch.builders import array, snapshot, task


def at(moment, *runs):
    """Each task's W&B step, and when it last moved."""
    readings = {
        f"7_{i}": Reading(run=TrackedRun(source="W&B", step=step), moved_at=moved)
        for i, (step, moved) in enumerate(runs)
    }
    return snapshot(array(task(0), task(1)), at=moment, readings=readings)


def test_wandb_steps_are_held_against_those_of_the_last_check_in():
    before = positions(at(1200, (10, 1200), (40, 1200)))

    standing = check_in(at(4800, (2500, 4790), (40, 1200)), 1200, before)

    assert as_text(WatchReport(exit_code=Exit.CHECK_IN, job="7", check_in=standing)).splitlines()[:3] == [
        "Check-in after 1h",
        "  7_1  log has not moved for 1h · W&B step still 40 · no forecast",
        "  7_0  log or W&B last moved 10s ago · W&B step 10 -> 2,500 · no forecast",
    ]
