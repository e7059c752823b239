"""madprune pack: the same model, in another format."""

from argparse import Namespace

from .._readers.dispatch import pack
from .messages import naming
from .model_files import answering, check_model_output, load_model, save_model


def run(arguments: Namespace) -> None:
    check_model_output(arguments.output, [arguments.model])
    model = answering(load_model(arguments.model, arguments.trust))
    with naming(arguments.model):
        packed = pack(model)
    save_model(packed, arguments)
    print(repr(packed).strip("<>"))
