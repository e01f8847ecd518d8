"""Where each job that svigil has submitted comes from."""

from msgspec import structs

from svigil.backend.model.lineage import Origin
from svigil.backend.store import Store


async def read_origins(store: Store) -> dict[str, Origin]:
    """By the id of the new job."""
    return await store.read("origins", Origin)


async def write_origin(store: Store, job_id: str, origin: Origin, further_components: int = 0) -> None:
    """Each component of a heterogeneous job stems from its like."""
    origins = {job_id: origin}
    if further_components:
        origins = {
            f"{job_id}+{number}": structs.replace(origin, parent=f"{origin.ref.leader}+{number}")
            for number in range(1 + further_components)
        }
    await store.write("origins", origins)
