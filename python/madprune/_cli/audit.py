"""madprune audit: how two saved models differ on a table."""

from argparse import Namespace

from .._evaluation.audit import audit
from .labelled import read_labelled
from .messages import print_json
from .model_files import answering, load_model


def run(arguments: Namespace) -> None:
    paths = arguments.model, arguments.small
    source, small = (answering(load_model(path, arguments.trust)) for path in paths)
    feed, rows, X, y = read_labelled(source, arguments.data, arguments, False, small)
    groups = rows.text(feed.table.find(arguments.by, "--by")) if arguments.by else None
    with feed.blaming(rows):
        found = audit(source, small, X, y, groups=groups, thresholds=arguments.thresholds)
    if arguments.json:
        print_json(found.to_frame().to_dict("records"))
    else:
        print(found)
