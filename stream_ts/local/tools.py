"""Programs and jars that are fetched on first use and kept in the user's cache folder."""

import asyncio
import os
import re
import shutil
import ssl
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from stream_ts.errors import StreamTsError
from stream_ts.local.progress import step

KAFKA_VERSION = "4.3.1"
_OLDEST_JAVA = 17
_KAFKA_ARTIFACTS = (
    f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}",
    "org.slf4j:slf4j-simple:1.7.36",
)
_CONDA_JAVA = "lib/jvm/bin/java"
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>stream_ts</groupId><artifactId>jars</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


@cache
def java() -> Path:
    """A Java that is new enough for Kafka."""
    if found := shutil.which("java"):
        banner = subprocess.run([found, "-version"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', banner)) and int(version[1]) >= _OLDEST_JAVA:
            return Path(found)
    return _java_and_maven() / _CONDA_JAVA


def kafka_jars() -> Path:
    """A folder with Apache Kafka's jars."""
    return maven_jars(f"kafka-{KAFKA_VERSION}", *_KAFKA_ARTIFACTS)


def maven_jars(name: str, *artifacts: str) -> Path:
    """A folder with each group:artifact:version from Maven Central and all that it needs."""

    def fetch(folder: Path) -> None:
        # Maven prefers JAVA_HOME, which may be missing or name an older Java.
        env = {key: value for key, value in os.environ.items() if key != "JAVA_HOME"}
        env["PATH"] = os.pathsep.join([str(java().parent), env.get("PATH", ""), os.defpath])
        maven = shutil.which("mvn") or str(_java_and_maven() / "bin/mvn")
        command = [maven, "--batch-mode", "--quiet", "--strict-checksums"]
        command += [_COPY_JARS, f"-DoutputDirectory={folder}"]
        with tempfile.TemporaryDirectory() as project:
            dependencies = "".join(_DEPENDENCY.format(*each.split(":")) for each in artifacts)
            Path(project, "pom.xml").write_text(_POM.format(dependencies))
            done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
        if done.returncode:
            cause = (done.stdout + done.stderr).partition("-> [Help")[0].replace("[ERROR]", "")
            raise StreamTsError(
                f"Maven could not fetch {name}: check the network, or name a mirror in "
                f"~/.m2/settings.xml. It said: {' '.join(cause.split())}"
            )

    return cached(name, f"Fetching {name} from Maven Central", fetch)


def _java_and_maven() -> Path:
    def fill(prefix: Path) -> None:
        conda_install(("openjdk=21", "maven"), prefix)
        # Behind a company's proxy, Maven needs the authorities that the machine trusts.
        if authorities := ssl.get_default_verify_paths().cafile:
            trust = Path(__file__).with_name("Trust.java")
            subprocess.run([prefix / _CONDA_JAVA, trust, authorities], capture_output=True)

    return cached("java-21", "Installing Java and Maven from conda-forge", fill)


def conda_install(packages: Sequence[str], prefix: Path) -> None:
    import rattler  # Slow to import, and seldom needed.

    try:
        machine = rattler.VirtualPackage.detect()
        records = asyncio.run(rattler.solve(["conda-forge"], packages, virtual_packages=machine))
        asyncio.run(rattler.install(records, prefix, show_progress=False))
    except Exception as error:  # rattler's errors share no base class.
        raise StreamTsError(
            f"could not install {' and '.join(packages)} from conda-forge ({error}): "
            "check the network, or install it yourself and put it on the PATH"
        ) from None


def cached(name: str, title: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, filled once however many processes ask, and never half full."""
    folder = user_cache_path("stream-ts") / name
    complete = folder / ".complete"
    if not complete.exists():
        with step(f"{title} (first use only)"), FileLock(f"{folder}.lock"):
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                fill(folder)
                complete.touch()
    return folder
