"""Made-up logs in the Standard Workload Format."""


def line(
    number, submit, run, asked, limit=-1, *, wait=-1, allocated=-1, status=1, user=-1, group=-1
):
    fields = [number, submit, wait, run, allocated, -1, -1, asked, limit, -1, status, user, group]
    return " ".join(map(str, fields + [-1] * 5))


def write_log(folder, *lines, header="; MaxProcs: 4"):
    path = folder / "site.swf"
    path.write_text("\n".join([header, *lines, ""]))
    return path
