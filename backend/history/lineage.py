"""Where each job that svigil has submitted comes from."""

from svigil.backend.model.lineage import Origin
from svigil.backend.store import Store


async def read_origins(store: Store) -> dict[str, Origin]:
    """By the id of the new job."""
    return await store.read("origins", Origin)


async def write_origin(store: Store, job_id: str, origin: Origin) -> None:
    await store.write("origins", {job_id: origin})
