"""Any sequence of changes leaves an index that agrees with a plain dictionary."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import cbir
from tests.helpers import save, tiny

NAMES = st.sampled_from(["a.png", "b.png", "c.png", "sub/a.png", "sub/d.png"])
SEEDS = st.integers(1, 4)


class Library(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.photos = self.folder / "photos"
        keeper = save(self.photos / "keeper.png", tiny(0))  # without it, the folder would count as unplugged
        self.index = cbir.Index.build(self.folder / "index", [self.photos], max_side=128)
        self.on_disk = {str(keeper): 0}
        self.expected = dict(self.on_disk)
        self.entries = {}
        self.removed = set()

    def free(self, name):
        """Files are left alone once removed; what then happens to them has its own test."""
        return str(self.photos / name) not in self.removed

    @rule(name=NAMES, seed=SEEDS)
    def write_file(self, name, seed):
        if self.free(name):
            self.on_disk[str(save(self.photos / name, tiny(seed)))] = seed

    @rule(old=NAMES, new=NAMES)
    def move_file(self, old, new):
        if (self.photos / old).exists() and self.free(old) and self.free(new):
            (self.photos / "sub").mkdir(exist_ok=True)
            (self.photos / old).replace(self.photos / new)
            self.on_disk[str(self.photos / new)] = self.on_disk.pop(str(self.photos / old))

    @rule(name=NAMES)
    def delete_file(self, name):
        if self.free(name) and self.on_disk.pop(str(self.photos / name), None):
            (self.photos / name).unlink()

    @rule()
    def update(self):
        cbir.Index.build(self.folder / "index")
        self.expected = {path: seed for path, seed in self.on_disk.items() if path not in self.removed}

    @rule(name=st.sampled_from("xy"), seed=SEEDS)
    def add_entry(self, name, seed):
        self.index.add([(name, tiny(seed))])
        self.entries[name] = seed

    @rule(name=NAMES)
    def remove_or_restore_file(self, name):
        path = str(self.photos / name)
        self.update()
        if path in self.expected:
            self.index.remove([path])
            self.removed.add(path)
            del self.expected[path]
        elif path in self.removed:
            self.index.add([path])
            self.removed.remove(path)
            self.expected[path] = self.on_disk[path]

    @precondition(lambda self: self.entries)
    @rule()
    def remove_entry(self):
        self.index.remove([self.entries.popitem()[0]])

    @rule()
    def reopen(self):
        self.index.close()
        self.index = cbir.Index.open(self.folder / "index")

    @invariant()
    def agrees(self):
        found = [(hit.id, seed) for seed in range(5) for hit in self.index.search(tiny(seed), None, verified_only=True)]
        assert sorted(found) == sorted((self.expected | self.entries).items())
        assert len(self.index) == len(found)

    def teardown(self):
        damage = cbir.check(self.folder / "index").damage
        self.index.close()
        shutil.rmtree(self.folder)
        assert damage == []


TestLibrary = Library.TestCase
TestLibrary.settings = settings(max_examples=12, stateful_step_count=25)
