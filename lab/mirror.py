"""What cfg01 serves in place of the internet, and who asked for it."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lab import downloads, extras, images, network
from lab.host import write
from lab.machine import RUN


class Request(NamedTuple):
    client: str
    method: str
    status: int
    path: str


class Mirror:
    url = f"http://{network.ipv4('cfg01')}:8080"
    registry = f"http://{network.ipv4('cfg01')}:5000"
    root = RUN / "mirror"
    log = RUN / "mirror.log"

    def stage(self, name: str, version: str | None = None) -> None:
        """Serve a release of kubernetes, etcd, cni-plugins, containerd, runc or helm."""
        downloads.link_tree(downloads.release(name, version), self.root / "files")

    def stage_images(self) -> None:
        downloads.link_tree(images.standard_images(), self.root / "images")

    def stage_extras(self) -> None:
        """Serve the files and images in the folder that LAB_EXTRAS names, if it names one."""
        extras.stage(self.root)

    def add(self, path: str, content: str | bytes) -> str:
        """Serve `content` at `<host>/<path>`, in place of what was there, and return its address."""
        write(self.root / "files" / path.lstrip("/"), content)
        return f"{self.url}/{path.lstrip('/')}"

    def file(self, path: str) -> Path:
        """A served file, for reading: it may share its data with the cache."""
        return self.root / "files" / path.lstrip("/")

    def publish(self, reference: str, image: images.Image) -> None:
        image.save(self.root / "images", reference)

    def publish_stand_in(self, reference: str, commands: Iterable[str] = ()) -> None:
        self.publish(reference, images.stand_in(commands))

    def requests(self) -> list[Request]:
        """Every request for a download or an image so far, oldest first."""
        lines = (line.split(" ", 3) for line in self.log.read_text().splitlines())
        return [Request(client, method, int(status), path) for client, method, status, path in lines]
