"""TensorBoard's own reader loads the event files, across kills and resumes."""

from pathlib import Path

import histories
from harness import main
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.util import tensor_util


class TensorBoard(histories.Histories):
    def read_events(self, folder: Path) -> histories.Scalars:
        reader = plugin_event_accumulator.EventAccumulator(str(folder), size_guidance={"tensors": 0})
        reader.Reload()
        return {
            tag: [
                (event.step, tensor_util.make_ndarray(event.tensor_proto).item())
                for event in reader.Tensors(tag)
            ]
            for tag in reader.PluginTagToContent("scalars")
        }


if __name__ == "__main__":
    main()
