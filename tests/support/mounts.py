"""The ways in which mounted certificates get replaced."""

import itertools
import shutil

from tests.support.programs import save

_generations = itertools.count()


def in_place(folder, leaf):
    leaf.write(folder)


def by_rename(folder, leaf):
    for name, content in leaf.files.items():
        save(folder / name, content)


def as_kubelet(folder, leaf):
    data = folder / "..data"
    old = data.resolve() if data.exists() else None
    _relink(data, leaf.write(folder / f"..{next(_generations)}").name)
    for name in leaf.files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    if old:
        shutil.rmtree(old)


def through_chained_links(folder, leaf):
    far = folder.with_name(f"{folder.name}-far")
    as_kubelet(far, leaf)
    folder.mkdir(exist_ok=True)
    for name in leaf.files:
        _relink(folder / name, far / name)


def by_recreating_the_folder(folder, leaf):
    shutil.rmtree(folder, ignore_errors=True)
    leaf.write(folder)


def _relink(link, target):
    draft = link.with_name("draft")
    draft.symlink_to(target)
    draft.replace(link)


WAYS = [in_place, by_rename, as_kubelet, through_chained_links, by_recreating_the_folder]
