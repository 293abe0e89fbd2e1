package law

type brake struct{}

func (l *Law) applyBrakes(c Config, s Sample, limits *Limits) {}
