"""DVC's standard output, cut down to what a user of `shiftset run` needs: which stages run, and which need not."""

import re
from collections.abc import Iterable, Iterator

HOUSEKEEPING = ("code", "fetch", "scan")  # they run every time
RUNNING = re.compile(r"Running stage '(.+)':")
SKIPPED = re.compile(r"Stage '(.+)' (?:didn't change, skipping|is cached - skipping run, checking out outputs)")
CHATTER = re.compile(
    r"|> shiftset [\w -]+|(?:Generating|Updating) lock file '.*'|To track the changes with git, run:|\tgit add .*"
    r"|To enable auto staging, run:|\tdvc config core\.autostage true|Use `dvc push` to send .*"
    r"|Data and pipelines are up to date\."
)


def without_chatter(lines: Iterable[str]) -> Iterator[str]:
    """What a user's own stage prints passes through. Stages that are skipped in a row share a line."""
    skipped: list[str] = []
    for line in (line.rstrip("\n") for line in lines):
        if match := SKIPPED.fullmatch(line):
            skipped.append(match[1])
        elif not CHATTER.fullmatch(line):
            yield from _up_to_date(skipped)
            skipped = []
            if not (match := RUNNING.fullmatch(line)):
                yield line
            elif match[1] not in HOUSEKEEPING:
                yield f"\nRunning {match[1]}"
    yield from _up_to_date(skipped)


def _up_to_date(stages: list[str]) -> list[str]:
    return [f"\nUp to date: {', '.join(stages)}."] if stages else []
