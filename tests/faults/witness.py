"""Watches every replica apply, so that a divergence is caught at the entry where it begins."""


class Witness:
    def __init__(self):
        self.applied = {}  # index: (command, result)

    def watch(self, state_machine):
        apply = state_machine.apply

        def checked(index, command):
            result = apply(index, command)
            first_command, first_result = self.applied.setdefault(index, (command, result))
            assert command == first_command, f"replicas applied different commands at {index}"
            assert result == first_result, f"replicas got different results at {index}"
            return result

        state_machine.apply = checked
        return state_machine
