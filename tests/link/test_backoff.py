import pytest

from svigil.backend.errors import LinkError
from svigil.backend.link.backoff import FLAPS, Backoff
from svigil.backend.link.transport import RefusedError, UnansweredError


class World:
    def __init__(self, clock):
        self.clock, self.credentials = clock, "old"
        self.backoff = Backoff(lambda: self.credentials)
        clock.stop_at(0)

    def may_try(self):
        try:
            self.backoff.check()
        except LinkError:
            return False
        return True

    def tries(self, kind, seconds):
        """When a caller that asks every second gets to try."""
        times = []
        for second in range(seconds):
            self.clock.stop_at(second)
            if self.may_try():
                times.append(second)
                self.backoff.failed(kind("no"))
        return times


@pytest.fixture
def world(clock):
    return World(clock)


@pytest.mark.parametrize(
    ("kind", "seconds", "times"),
    [
        (LinkError, 200, [0, 1, 3, 7, 15, 31, 63, 123, 183]),
        (RefusedError, 6000, [0, 120, 360, 840, 1800, 3600, 5400]),
        (UnansweredError, 6000, [0]),
    ],
)
def test_each_kind_of_failure_has_its_pace(world, kind, seconds, times):
    assert world.tries(kind, seconds) == times


def test_new_credentials_or_the_users_word_allow_one_try_at_once(world):
    world.tries(UnansweredError, 10)
    world.credentials = "renewed"
    assert world.tries(UnansweredError, 10) == [0]
    world.backoff.waive()
    assert world.tries(UnansweredError, 10) == [0]


def test_a_good_login_starts_the_pace_afresh(world):
    world.tries(LinkError, 200)
    world.backoff.succeeded()
    assert world.tries(LinkError, 4) == [0, 1, 3]


def test_a_link_that_drops_after_every_login_is_slowed_too(world):
    for _ in range(FLAPS):
        assert world.may_try()
        world.backoff.succeeded()
        world.backoff.dropped()
    assert not world.may_try()
    world.clock.advance(60)
    assert world.may_try()
