"""Whether a job has the memory to spare for svigil's step."""

ROOM = 48 << 20  # bytes of the job's memory that a sampler and nvidia-smi can need
NO_ROOM = "the job is too close to its memory limit to have a sampler beside it"


def lacks_room(used: float, limit: float, room: int = ROOM) -> bool:
    """A job that is alive far above its limit is overcounted, or the limit is not enforced."""
    return bool(limit) and abs(limit - used) < room
