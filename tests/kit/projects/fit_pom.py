"""Fits a project's pom.xml to a Maven repository made of Debian's packages, as Debian does too.

Debian has one version of each artifact, so each dependency and plugin is given that version. The
plugins that the repository lacks, which only serve to publish a release, are left out.

Usage: fit_pom.py POM REPOSITORY
"""

import sys
from pathlib import Path
from xml.etree import ElementTree

NAMESPACE = "http://maven.apache.org/POM/4.0.0"


def version_in(repository: Path, artifact: ElementTree.Element) -> str | None:
    """Returns a version of the artifact whose jar is in the repository, if there is one."""
    group = artifact.findtext("{*}groupId", "org.apache.maven.plugins")
    directory = repository.joinpath(*group.split("."), artifact.findtext("{*}artifactId", ""))
    return min((jar.parent.name for jar in directory.glob("*/*.jar")), default=None)


def main(pom: Path, repository: Path) -> None:
    ElementTree.register_namespace("", NAMESPACE)
    project = ElementTree.parse(pom)

    for artifacts in project.findall("{*}dependencies") + project.findall("{*}build/{*}plugins"):
        for artifact in list(artifacts):
            version = version_in(repository, artifact)
            if version is None:
                artifacts.remove(artifact)
                continue
            for element in artifact.findall("{*}version"):
                element.text = version
    project.write(pom, encoding="UTF-8", xml_declaration=True)


main(Path(sys.argv[1]), Path(sys.argv[2]))
