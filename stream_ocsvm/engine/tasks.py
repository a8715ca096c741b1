"""What the engine can be asked to do with each row of a job."""

SCORE = 0
EXPLAIN = 1  # score and explain
LEARN = 2  # score, then learn or hold back
MONITOR = 3  # the same, and explain each alert
MONITOR_ALL = 4  # the same, and explain every row
FIT = 5  # score and learn, with no calibration and no holding back

# The steps of a warm start or a reload, which are done to the model of the first row alone.
RESCALE = 6  # fold the sample into the scales
REBUILD = 7  # place the points afresh and solve again
RESTORE = 8  # work out what a snapshot leaves out
CALIBRATE = 9  # start the calibration afresh from the job's `member_scores`
RECONSIDER = 10  # place the thresholds for the alert rate in force
