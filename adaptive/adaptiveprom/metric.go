package adaptiveprom

import (
	"fmt"
	"hash/crc32"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/adaptived/adaptived/adaptive"
)

// metric is a name and labels, and the way to read their series.
type metric struct {
	desc    *prometheus.Desc
	collect func(*snapshot, chan<- prometheus.Metric)
}

// emit sends one series. Its label values must be valid UTF-8.
type emit func(value float64, labelValues ...string)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("adaptived_"+name, help, labels, nil)
}

func newMetric(kind prometheus.ValueType, desc *prometheus.Desc, read func(*snapshot, emit)) metric {
	return metric{desc, func(s *snapshot, out chan<- prometheus.Metric) {
		read(s, func(value float64, labelValues ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, value, labelValues...)
		})
	}}
}

func gauges(desc *prometheus.Desc, read func(*snapshot, emit)) metric {
	return newMetric(prometheus.GaugeValue, desc, read)
}

func counters(desc *prometheus.Desc, read func(*snapshot, emit)) metric {
	return newMetric(prometheus.CounterValue, desc, read)
}

func gauge[T int | float64](name, help string, read func(*snapshot) T) metric {
	return gauges(describe(name, help), func(s *snapshot, emit emit) { emit(float64(read(s))) })
}

func counter(name, help string, read func(*snapshot) uint64) metric {
	return counters(describe(name, help), func(s *snapshot, emit emit) { emit(float64(read(s))) })
}

// onlyIf leaves metrics out of the scrapes in which they mean nothing.
func onlyIf(applies func(*snapshot) bool, metrics ...metric) []metric {
	for i, f := range metrics {
		metrics[i].collect = func(s *snapshot, out chan<- prometheus.Metric) {
			if applies(s) {
				f.collect(s, out)
			}
		}
	}
	return metrics
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// labelValue returns a rule's, resource's or route's name as a label's value. One that is too
// long or not UTF-8 is abridged, and a checksum keeps it apart from similar names.
func labelValue(name string) string {
	if len(name) <= adaptive.MaxNameBytes && utf8.ValidString(name) {
		return name
	}
	const checksumBytes = len("…01234567")
	start := name[:min(len(name), adaptive.MaxNameBytes-checksumBytes)]
	return fmt.Sprintf("%s…%08x", strings.ToValidUTF8(start, ""), crc32.ChecksumIEEE([]byte(name)))
}
