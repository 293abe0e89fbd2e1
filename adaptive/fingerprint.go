package adaptive

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/quota"
)

// policyFingerprint is the same for policies that differ only in their tuning, in the order of
// their rules, or in whether they spell out a rule's defaults.
func policyFingerprint(rules []quota.Rule, identify Identify, resources []Resource) string {
	rules = slices.SortedFunc(slices.Values(rules), func(a, b quota.Rule) int { return strings.Compare(a.Name, b.Name) })
	sum := sha256.Sum256([]byte(canonical(reflect.ValueOf(rules)) + canonical(reflect.ValueOf(identify)) + canonical(reflect.ValueOf(resources))))
	return hex.EncodeToString(sum[:16])
}

// policyHash adds to a policy's fingerprint the parts that it leaves out.
func policyHash(fingerprint string, p *Policy, refusals map[string]*Refusal) string {
	sum := sha256.Sum256(fmt.Append(nil, fingerprint, canonical(reflect.ValueOf(p.Adaptive)), p.Identify.TrustedProxies == nil,
		canonical(reflect.ValueOf(refusals)), p.Keys.Digest()))
	return hex.EncodeToString(sum[:8])
}

// canonical writes a value out. It leaves out what is zero, so a release that adds a field
// changes no fingerprint. A list is a set, unless it holds entries with fields of their own.
func canonical(v reflect.Value) string {
	if v.IsZero() || v.Kind() == reflect.Func {
		return ""
	}
	var parts []string
	switch value := v.Interface(); value.(type) {
	case *time.Location, netip.Prefix:
		return fmt.Sprint(value)
	}
	switch v.Kind() {
	case reflect.Pointer:
		return "&" + canonical(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.IsExported() {
				return fmt.Sprint(v)
			}
			if text := canonical(value); text != "" {
				parts = append(parts, field.Name+":"+text)
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			parts = append(parts, canonical(key)+":"+canonical(value))
		}
	case reflect.Slice:
		for _, element := range v.Seq2() {
			parts = append(parts, canonical(element))
		}
	default:
		return fmt.Sprintf("%#v", v)
	}
	if len(parts) == 0 {
		return ""
	}
	if v.Kind() != reflect.Slice || !strings.HasPrefix(parts[0], "{") {
		slices.Sort(parts)
	}
	return "{" + strings.Join(parts, ",") + "}"
}
