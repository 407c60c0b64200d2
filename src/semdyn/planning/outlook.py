"""An `Outlook` tells where a plan's jobs run, why there, and how long they take side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from semdyn.planning.options import JobOptions
from semdyn.store.manifest import Manifest
from semdyn.wording import counted

_DEVICE_NAMES = {"cuda": "a GPU", "cpu": "the CPU"}


@dataclass(frozen=True)
class Outlook:
    """Describes some jobs under the options that they will run with."""

    jobs: Sequence[Manifest]
    options: JobOptions

    def on(self, device: str) -> list[Manifest]:
        """Return the jobs that run on a device."""
        return [job for job in self.jobs if job.device_under(self.options.device) == device]

    @property
    def device(self) -> str:
        """`cuda` if any job needs a GPU, and else `cpu`."""
        return "cuda" if self.on("cuda") else self.options.first_device

    @property
    def where(self) -> str:
        """The jobs in words, such as `3 on cuda and 12 on cpu`."""
        counts = {device: len(self.on(device)) for device in _DEVICE_NAMES}
        return " and ".join(f"{count:,} on {device}" for device, count in counts.items() if count)

    @property
    def lanes(self) -> int:
        """The most jobs that run at once."""
        if self.options.profile:
            cap = str(self.options.profile["jobs"])
            return int(cap) if cap.isdigit() else max(len(self.jobs), 1)  # "unlimited"
        return sum(self._slots(device) for device in _DEVICE_NAMES if self.on(device)) or 1

    @property
    def seconds(self) -> float:
        """The time from the start of the first job to the end of the last, without any queue."""
        times = [job.seconds for job in self.jobs]
        if self.options.on_cluster:
            return max([sum(times) / self.lanes, *times])
        busy = (
            sum(job.seconds for job in self.on(name)) / self._slots(name) for name in _DEVICE_NAMES
        )
        return max([*busy, *times])

    @property
    def reasons(self) -> list[str]:
        """Lines that say why runs go to their device. There are none without a GPU."""
        options, lines = self.options, []
        if options.device == "auto":
            for device, name in _DEVICE_NAMES.items():
                runs = sum((Counter(job.reasons) for job in self.on(device)), Counter())
                lines += [f"{counted(n, 'run')} on {name}: {why}" for why, n in runs.most_common()]
        elif options.device == "cuda" and self.jobs and options.cpu_rule == "train":
            lines.append(
                "every job asks for a GPU, as the profile says; set resources for train_cpu too, "
                "and the plan chooses for each shard"
            )
        if self.on("cuda"):
            lines.append("a GPU's speed is an assumption here; `semdyn doctor` measures it")
        return lines

    def _slots(self, device: str) -> int:
        return self.options.slots(device, beside_gpus=bool(self.on("cuda")))
