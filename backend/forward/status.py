"""What a forward tells its user. The address holds the server's token, so none of this is stored or logged."""

from typing import NamedTuple, TypedDict

from svigil.backend.forward.entrance import Place
from svigil.backend.model.roles import Service
from svigil.backend.monitor.documents import ServiceJson
from svigil.backend.monitor.export import service_json


class Opening(NamedTuple):
    task_id: str
    service: Service
    place: Place
    url: str

    @property
    def directions(self) -> str:
        """Return the sentence that goes before the ssh command, if there is one, and the address."""
        if self.place.ssh_command:
            return "Run the first line on your own machine, and open the second in its browser."
        return "Open this address in your browser."


class Status(NamedTuple):
    words: str
    opening: Opening | None = None  # None while the server cannot be reached
    lacks_port: bool = False  # the user could end the wait by naming the server's port
    is_over: bool = False


class OpeningJson(TypedDict):
    id: str
    service: ServiceJson
    url: str
    local_port: int
    socket: str | None
    ssh_command: str | None


def opening_json(opening: Opening) -> OpeningJson:
    return {
        "id": opening.task_id,
        "service": service_json(opening.service),
        "url": opening.url,
        "local_port": opening.place.port,
        "socket": opening.place.socket,
        "ssh_command": opening.place.ssh_command,
    }
