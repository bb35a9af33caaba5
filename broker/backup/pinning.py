"""The running broker's part: it fixes every log's end and the metadata at one instant.

Each file gets a second name, a hard link, that keeps its bytes through retention, compaction and
deletion. The command copies from those *pins*, so the copying costs the broker nothing.

The exchange: the broker sends a line with the `BackupContents`, and the command sends a byte when
it has copied them. A last line says whether they stayed unchanged. Each line is an `Answer`.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress

import msgspec
import trio

from ..api.services import Services
from ..cluster.rescue import as_file
from . import BackupError
from .access import FOLDER, receive
from .contents import BackupContents, Item, walk


class Answer(msgspec.Struct):
    error: str = ""
    contents: BackupContents | None = None


class Pins:
    """Hard links in a directory of their own. Every method blocks."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._folder = tempfile.mkdtemp(dir=os.path.join(root, FOLDER))
        self._below = f"{FOLDER}/{os.path.basename(self._folder)}"
        self._by_inode: dict[tuple[int, int], str] = {}
        self._count = 0

    def take(self) -> list[Item]:
        """Pin what has no pin yet, and list all that the directory holds now."""
        items = list(walk(self._root, running=True))
        for item in items:
            if item.source:
                item.source = self._pin(os.path.join(self._root, item.source))
        return items

    def take_early(self) -> None:
        """In a thread, while files come and go. It leaves `take` little to do on the loop."""
        with suppress(FileNotFoundError):
            self.take()

    def release(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _pin(self, path: str) -> str:
        pin = self._by_inode.get(_inode(path))
        if pin is None:
            self._count += 1
            pin = f"{self._below}/{self._count}"
            link = os.path.join(self._root, pin)
            os.link(os.path.realpath(path), link)
            self._by_inode[_inode(link)] = pin
        return pin


def _inode(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


async def serve(
    root: str, running: Callable[[], Collection[Services]], stream: trio.SocketStream
) -> None:
    """One backup of the brokers that keep their data below `root`."""

    async def send(answer: Answer) -> None:
        with suppress(trio.BrokenResourceError):
            await stream.send_all(msgspec.json.encode(answer) + b"\n")

    pins, last = None, Answer()
    try:
        pins = Pins(root)
        contents, check = await _fix(pins, running)
        await send(Answer(contents=contents))
        await receive(stream)
        check()
    except OSError as error:
        last.error = f"The broker cannot pin its files ({error}). Stop it, and try again."
    except BackupError as error:
        last.error = str(error)
    finally:
        if pins:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(pins.release)
    await send(last)


async def _fix(
    pins: Pins, running: Callable[[], Collection[Services]]
) -> tuple[BackupContents, Callable[[], None]]:
    """The contents, and a check that raises if a pinned log has been cut back since."""
    await trio.to_thread.run_sync(pins.take_early)
    async with AsyncExitStack() as held:
        brokers = running()
        for broker in brokers:  # Only a checkpoint removes files while the loop stands still.
            await held.enter_async_context(broker.replicas.checkpoints.turn)
        if not brokers or list(map(id, brokers)) != list(map(id, running())):
            raise BackupError("A broker is starting or stopping. Try again.")
        for broker in brokers:
            _refuse_unfinished_logs(broker)
        # The instant: nothing is awaited here, so no record is appended and no image applied.
        items = pins.take()
        image = max((broker.cluster.image for broker in brokers), key=lambda image: image.index)
        logs = [
            (replica, replica.log, replica.log.generation)
            for broker in brokers
            for replica in broker.replicas.all()
        ]

    def check() -> None:
        for replica, log, generation in logs:
            # A deletion is one step of the generation too, but leaves the pinned bytes alone.
            if replica.log is not log or log.generation > generation + replica.deleted:
                raise BackupError(f"{replica} was cut back or closed during the backup. Try again.")

    return BackupContents(items, as_file(image)), check


def _refuse_unfinished_logs(broker: Services) -> None:
    """Those whose segments are about to be cut, or lack what the journal has yet to write back."""
    for replica in broker.replicas.all():
        log = replica.log
        if log.is_recovering:
            raise BackupError(f"{replica} is being recovered or cut back. Try again.")
        if log.offline and log.folder.volume.journal.holds(log.folder.name):
            raise BackupError(
                f"{replica} is offline, and some of its records are only in the journal. Stop the "
                "broker and try again: the backup then includes the journal."
            )
