"""Makes the Root id on a task's page lead to its run's tasks.

Flower takes a root for a task, but ours is a run. Its pages have no hooks, so this module subclasses two of them and
edits their HTML. `tests/libraries/test_flower.py` fails when a release changes what that relies on.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import flower.command
from flower.app import Flower
from flower.views.tasks import TasksView, TaskView
from tornado.web import authenticated

from agent_workers.transport.celery_formats import root_of_task, task_prefix

ROOT_LINK = re.compile(rb'(<dt>Root id</dt>\s*<dd>\s*<a href=")[^"]*')

# Flower's script ignores `?search=`. It also restores the last visit's page number, even for a link with a filter.
_SEARCH_FROM_URL = b"""<script>
$('#tasks-table').on('stateLoadParams.dt', function (event, settings, saved) {
    if (location.search) saved.start = 0;
}).on('preInit.dt', function (event, settings) {
    var search = new URLSearchParams(location.search).get('search');
    if (search !== null) new $.fn.dataTable.Api(settings).search(search);
});
</script>"""


def patch_command() -> None:
    """Makes Celery's `flower` command start `LinkedFlower` in this process. Other apps' tasks are shown as before."""
    flower.command.Flower = LinkedFlower


class LinkedFlower(Flower):  # type: ignore[misc]
    def __init__(self, options: Any, **settings: Any) -> None:
        super().__init__(options=options, **settings)
        self.prefix = f"/{options.url_prefix.strip('/')}" if options.url_prefix else ""
        self.add_handlers(".*", [(f"{self.prefix}/task/(.+)", _TaskPage), (f"{self.prefix}/tasks", _TasksPage)])


class _TasksPage(TasksView):  # type: ignore[misc]
    def render_string(self, template_name: str, **values: Any) -> bytes:
        page: bytes = super().render_string(template_name, **values)
        return page.replace(b"</body>", _SEARCH_FROM_URL + b"</body>")


class _TaskPage(TaskView):  # type: ignore[misc]
    @authenticated
    def get(self, task_id: str) -> None:
        """Also takes a run's id in place of a task's."""
        if task_id not in self.application.events.state.tasks and (url := self._url_of_run(task_id)):
            self.redirect(url)
        else:
            super().get(task_id)

    def render_string(self, template_name: str, **values: Any) -> bytes:
        page: bytes = super().render_string(template_name, **values)
        if (task := values.get("task")) and (url := self._url_of_run(task.root_id, task)):
            return ROOT_LINK.sub(lambda link: link[1] + url.encode(), page)
        return page

    def _url_of_run(self, run_id: str | None, task: Any = None) -> str | None:
        search = _search_for_run(self.application.events.state.tasks, run_id, task) if run_id else None
        return search and f"{self.reverse_url('tasks')}?search={quote(search, safe='')}"


def _search_for_run(tasks: Any, run_id: str, task: Any) -> str | None:
    """The search that finds a run's steps and its submit. None if Flower knows no step of such a run.

    A search for the run's id would also find longer ids, and another tenant's run of the same id. So `task`, or else
    its parent or a child, says which of those runs is meant.
    """
    steps = {each.id for each in tasks.values() if each.root_id == run_id and root_of_task(each.id)}
    near = [task.id, task.parent_id, *(child.id for child in task.children)] if task else []
    if not (roots := _roots([task_id for task_id in near if task_id in steps][:1] or steps)):
        return None
    terms = [task_prefix(root) for root in sorted(roots)]
    if (submit := tasks.get(run_id)) and _roots(child.id for child in submit.children) <= roots:
        escaped = re.sub(r'["\\]', r"\\\g<0>", run_id)
        terms.append(f'(name:.submit "kwargs:run_id={escaped}")')
    return " OR ".join(terms)


def _roots(task_ids: Iterable[str]) -> set[int]:
    return {root for task_id in task_ids if (root := root_of_task(task_id)) is not None}
