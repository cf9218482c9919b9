"""The peers' libraries, installed apart from the product's on first use."""

import subprocess
import venv
from pathlib import Path

from stream_ts.local import tools

PEERS = Path(__file__).with_name("peers")
_FAST = ("numpy==2.4.6", "orjson==3.13.0")
PINS = {
    "faust-streaming": ("faust-streaming==0.15.3", "aiokafka==0.14.0", "uvloop==0.24.0", *_FAST),
    "quixstreams": ("quixstreams==3.28.1", *_FAST),
    "bytewax": ("bytewax[kafka]==0.21.1", *_FAST),
    "river": ("river==0.28.0",),
    "vowpalwabbit": ("vowpalwabbit==9.11.9",),
}
_STREAMS_JARS = (
    f"org.apache.kafka:kafka-streams:{tools.KAFKA_VERSION}",
    "org.apache.commons:commons-rng-simple:1.6",
    "org.apache.commons:commons-rng-sampling:1.6",
    "org.slf4j:slf4j-simple:1.7.36",
)


def version(library: str) -> str:
    return PINS[library][0].partition("==")[2]


def python_with(library: str) -> Path:
    """The interpreter of a virtual environment that has this library."""

    def fill(folder: Path) -> None:
        venv.create(folder, symlinks=True, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PINS[library]], check=True)

    name = f"{library}-{version(library)}"
    return tools.cached(name, f"Installing {name}", fill) / "bin/python"


def streams_jars() -> Path:
    return tools.maven_jars(f"kafka-streams-{tools.KAFKA_VERSION}", *_STREAMS_JARS)
