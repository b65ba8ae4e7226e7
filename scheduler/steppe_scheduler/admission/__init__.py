"""The first stage: which evaluations may go to the scheduler, in which order, and to which room.

Start with `admit.py` and `queue.py`, which the broker, plan, explain and simulate all ask.
"""
