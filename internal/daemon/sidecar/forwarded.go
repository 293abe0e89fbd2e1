package sidecar

import (
	"errors"
	"slices"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/identify"
)

// requestLine is how an end client began its request to a gateway.
type requestLine struct {
	// method is "" if the gateway did not say, and then the request is no probe.
	method, host, target string
}

// lineInHeaders reads what nginx, Caddy and Traefik send.
func lineInHeaders(h *fasthttp.RequestHeader) (requestLine, error) {
	line := requestLine{method: lastLine(h, "X-Forwarded-Method"), host: lastLine(h, "X-Forwarded-Host"), target: lastLine(h, "X-Forwarded-Uri")}
	if slices.ContainsFunc(h.PeekAll("X-Forwarded-Uri"), func(other []byte) bool { return view(other) != line.target }) {
		return line, errors.New("X-Forwarded-Uri is given more than once: the gateway must overwrite it")
	}
	if line.host == "" {
		line.host = view(h.Host())
	}
	return line, nil
}

func isFromGateway(h *fasthttp.RequestHeader) bool {
	marks := [...]string{"X-Forwarded-For", "X-Forwarded-Method", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Original-Uri", "X-Original-Url", "X-Real-Ip"}
	// A bare proxy_pass in nginx adds no header, and gives itself away only by HTTP/1.0.
	return !h.IsHTTP11() || slices.ContainsFunc(marks[:], func(name string) bool { return lastLine(h, name) != "" })
}

func lastLine(h *fasthttp.RequestHeader, name string) string {
	if lines := h.PeekAll(name); len(lines) > 0 {
		return view(lines[len(lines)-1])
	}
	return ""
}

// forwarded is the request that a gateway asks about. Its strings are views of
// the gateway's request and of its own buffer, which it reuses.
type forwarded struct {
	request adaptive.Request
	// exempt marks a health check that skips the limiter.
	exempt bool

	decoded []byte
	lines   []string
	aliases [adaptive.MaxAliases]string
}

func (f *forwarded) read(l *adaptive.Limiter, peer string, line requestLine, h *fasthttp.RequestHeader) (err error) {
	sent, usual := pathOf(line.target), false
	if f.decoded, usual, err = appendDecoded(f.decoded[:0], sent); err != nil {
		return err
	}
	if usual {
		sent = ""
	}
	path := view(f.decoded)
	call := identify.Call{Peer: peer, Host: line.host, Path: path, Method: line.method}
	headers := func(name string) []string {
		f.lines = f.lines[:0]
		for _, value := range h.PeekAll(name) {
			f.lines = append(f.lines, view(value))
		}
		return f.lines
	}
	f.exempt = identify.IsProbe(line.method, path, sent) && identify.ExemptsProbe(l, call, headers)
	f.request = identify.Request(l.Identify(), call, headers, f.request.Labels[:0])
	f.request.Aliases = identify.AppendAliases(f.aliases[:0], f.request.Resource, path, sent)
	return nil
}
