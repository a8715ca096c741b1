"""What the engine can be asked to do with each row of a job."""

SCORE = 0
EXPLAIN = 1  # score and explain
FROZEN = 2  # score, explain each alert and keep time, but learn nothing
FROZEN_ALL = 3  # the same, and explain every row
LEARN = 4  # score, then learn or hold back
MONITOR = 5  # the same, and explain each alert
MONITOR_ALL = 6  # the same, and explain every row
FIT = 7  # score and learn, with no calibration and no holding back

# The steps of a warm start or a reload, which are done to the model of the first row alone.
RESCALE = 8  # fold the sample into the scales
REBUILD = 9  # place the points afresh and solve again
RESTORE = 10  # work out what a snapshot leaves out
CALIBRATE = 11  # start the calibration afresh from the job's `member_scores`
RECONSIDER = 12  # place the thresholds for the alert rate in force

EXPLAINING_ALERTS = (FROZEN, MONITOR)
EXPLAINING_ALL = (EXPLAIN, FROZEN_ALL, MONITOR_ALL)
