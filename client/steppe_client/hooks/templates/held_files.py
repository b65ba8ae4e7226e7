"""Changed templates whose restart takes turns. The task keeps its old files until it starts."""

import copy
import hashlib
from collections.abc import Sequence

from steppe_client.hooks.interface import RestartTurns
from steppe_client.hooks.templates.messages import Answer, Query
from steppe_client.hooks.templates.template_file import TemplateFile


class HeldFiles:
    def __init__(self, turns: RestartTurns | None, alloc_id: str) -> None:
        self._turns = turns
        self._alloc_id = alloc_id
        self._files: dict[str, TemplateFile] = {}  # by destination, each as it last rendered
        self._own_services: dict[Query, Answer] = {}
        self._has_asked = False  # for a restart

    def holds(self, file: TemplateFile) -> bool:
        takes_turns = self._has_asked or bool(self._turns and self._turns.restarts_in_turns)
        return takes_turns and file.template.change_mode == "restart"

    def awaits_restart(self, file: TemplateFile) -> bool:
        return self._has_asked and self.holds(file)

    @property
    def hides_answers(self) -> bool:
        return bool(self._own_services and self._turns and self._turns.is_restarting)

    def steady(self, answers: dict[Query, Answer]) -> dict[Query, Answer]:
        """A restart takes the task out of its own services, which must not cause the next."""
        if self.hides_answers:
            return answers | self._own_services
        self._own_services = {
            query: answer
            for query, answer in answers.items()
            if any(it.alloc_id == self._alloc_id and it.endpoint.passing for it in answer.instances)
        }
        return answers

    def follow(self, files: Sequence[TemplateFile], outdated: Sequence[TemplateFile]) -> None:
        """Hold the newest rendering of each, and call the restart off if none differs any more."""
        for file in files:
            if file in outdated and self.holds(file):
                self._files[file.template.destination] = copy.copy(file)
            elif file.rendering is not None:
                self._files.pop(file.template.destination, None)
        if self._files and self._has_asked:
            self.ask_for_restart()
        elif not self._files and all(file.rendering is not None for file in files):
            self.release()  # even if it has not asked, since an earlier agent may have

    def ask_for_restart(self) -> None:
        if self._files and self._turns:
            self._has_asked = True
            outputs = sorted((name, file.digests.output) for name, file in self._files.items())
            self._turns.note_held_templates(hashlib.sha256(repr(outputs).encode()).hexdigest())

    def for_start(self) -> list[TemplateFile]:
        """Even those that have yet to be steady, which would only restart it again."""
        self.ask_for_restart()
        return list(self._files.values())

    def release(self) -> None:
        self._files, self._has_asked = {}, False
        if self._turns:
            self._turns.note_held_templates("")
