# A server. From the repository's root: docker build -f deploy/docker/Dockerfile -t steppe .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/steppe \
    && /opt/steppe/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/steppe /opt/steppe
ENV PATH=/opt/steppe/bin:$PATH
VOLUME /var/lib/steppe
EXPOSE 4646 4647
ENTRYPOINT ["steppe"]
CMD ["agent", "-config", "/etc/steppe"]
