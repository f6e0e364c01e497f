"""`tito status`, apart from the other commands so that it starts quickly."""

from tito.cli import show
from tito.course import current_course
from tito.status import next_command, standings


def status() -> None:
    """Show each lesson's state, and the command to run next."""
    course = current_course()
    all_standings = standings(course)
    name_width = max((len(lesson.name) for lesson in course.lessons), default=0)
    title_width = max((len(lesson.title) for lesson in course.lessons), default=0)
    for each in all_standings:
        columns = f"{each.lesson.name:{name_width}}  {each.lesson.title:{title_width}}  "
        show.say(columns, show.state(each.state), f" {each.score}".rstrip())
    show.say()
    show.next_step(next_command(course, all_standings))
