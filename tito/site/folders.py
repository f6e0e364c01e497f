"""Where a site may be written. The instructors' and the students' never share a folder."""

from pathlib import Path

from tito.course.course import MANIFEST, Course
from tito.util.errors import TitoError
from tito.util.files import files_under, write

STUDENTS_FOLDER, INSTRUCTORS_FOLDER = "site", "site-instructor"
FILE_LIST = ".tito-site"  # lists the files that tito put there
# These two are not hidden files, so a site is still known after it has been copied elsewhere.
INSTRUCTORS_MARK, ANY_SITES_MARKS = "INSTRUCTORS-ONLY.txt", ("map.html", "names.html")


def site_folder(course: Course, out: Path | None, for_instructors: bool) -> Path:
    usual = course.root / (INSTRUCTORS_FOLDER if for_instructors else STUDENTS_FOLDER)
    return (out.expanduser() if out else usual).resolve()


def refuse_folder(course: Course, root: Path, for_instructors: bool) -> None:
    _refuse_other_audience(course, [root, *root.parents], root, for_instructors)
    refuse_other_folder(root)
    _refuse_other_audience(course, [*root.rglob("*/")], root, for_instructors)


def refuse_other_folder(root: Path) -> None:
    is_taken = root.is_file() or any(root.glob("[!.]*"))
    if is_taken and not (root / FILE_LIST).exists():
        raise TitoError(f"{root} is not a site that tito built.", "Name a new folder with --out.")


def _refuse_other_audience(
    course: Course, folders: list[Path], root: Path, for_instructors: bool
) -> None:
    students_own = site_folder(course, None, for_instructors=False)
    for folder in folders:
        if (folder / INSTRUCTORS_MARK).exists():
            if not for_instructors:
                raise TitoError(
                    f"{folder} is an instructors' site, with solutions, so the students' site "
                    f"cannot go in {root}.",
                    "Name a folder apart from it with --out, or delete it first.",
                )
        elif for_instructors and (folder == students_own or _is_for_students(folder)):
            raise TitoError(
                f"{folder} is for students, so the instructors' site, with its solutions, "
                f"cannot go in {root}.",
                "Name a folder apart from it with --out.",
            )


def _is_for_students(folder: Path) -> bool:
    """A site, a release or a workspace."""
    is_site = (folder / FILE_LIST).exists() or all((folder / x).exists() for x in ANY_SITES_MARKS)
    return is_site or (folder / MANIFEST).exists()


def publish(built: Path, root: Path, for_instructors: bool) -> None:
    """Other files in the folder, such as a repository's, are left alone."""
    new = {path.relative_to(built).as_posix() for path in files_under(built)}
    listing = root / FILE_LIST
    old = set(listing.read_text(encoding="utf-8").splitlines() if listing.exists() else ())
    if for_instructors:  # before any solution, in case this is cut short
        write(root / INSTRUCTORS_MARK, "This site has the solutions. Keep it from students.\n")
        if not (root / ".gitignore").exists():
            write(root / ".gitignore", "*\n")
    write(listing, "\n".join(sorted(old | new)))
    for path in files_under(root):
        if path.relative_to(root).as_posix() in old - new:
            path.unlink()
    for name in new:
        write(root / name, (built / name).read_bytes())
    write(root / ".nojekyll", "")  # or GitHub Pages would leave out _static
    write(listing, "\n".join(sorted(new)))
